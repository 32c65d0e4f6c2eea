name: Refresh the matrices

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: refresh

jobs:
  refresh:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install --editable .

      - name: Measure new releases
        # Short of the job's limit, so that the rows measured so far are still proposed.
        timeout-minutes: 200
        run: python scripts/refresh wheels --index pytorch > "$RUNNER_TEMP/disagreements"

      - name: Read what the releases require, and the list of GPUs
        if: ${{ !cancelled() }}
        run: |
          python scripts/refresh needs
          python scripts/refresh compiled
          python scripts/refresh releases
          python scripts/refresh manual
          curl --fail --silent --show-error https://pci-ids.ucw.cz/v2.2/pci.ids > "$RUNNER_TEMP/pci.ids"
          python scripts/refresh gpus "$RUNNER_TEMP/pci.ids" > "$RUNNER_TEMP/gpus.toml"
          mv "$RUNNER_TEMP/gpus.toml" matrices/gpus.toml

      - name: Try the new releases
        if: ${{ !cancelled() }}
        run: |
          python scripts/sweep run --untried --budget 12 || failed=1
          python scripts/sweep record >> "$GITHUB_STEP_SUMMARY"
          exit "${failed:-0}"

      - name: Install each framework's default
        if: ${{ !cancelled() }}
        run: python scripts/sweep defaults

      - name: Write the answers that the new rows change
        if: ${{ !cancelled() }}
        run: ENVFIT_SNAPSHOTS=update python scripts/test

      - name: Propose the rows
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: refresh-${{ github.run_id }}
        run: |
          git add matrices tests/snapshots
          git diff --cached --quiet && exit
          {
            echo "Disagreements with the earlier rows:"
            echo
            sed 's/^/    /' "$RUNNER_TEMP/disagreements" | grep . || echo "None."
          } > "$RUNNER_TEMP/body"
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Refresh the matrices"
          git push origin "HEAD:refs/heads/$BRANCH"
          gh pr create --head "$BRANCH" --title "Refresh the matrices" --body-file "$RUNNER_TEMP/body"
