- id: envfit-check
  name: envfit check
  description: Tell whether the project's lock runs on each machine of envfit.toml.
  entry: envfit check
  args: [--machine, envfit.toml]
  language: python
  pass_filenames: false
  files: (?i)(^|/)((envfit|uv|poetry|pixi|pipfile)\.lock|(envfit|pylock)\.toml|(conda-lock|environment)\.ya?ml|requirements\.txt|dockerfile|\.python-version)$
