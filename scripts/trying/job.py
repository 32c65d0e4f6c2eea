"""Installs a small project with `envfit install`, and fine-tunes DistilGPT-2 with it on the CPU.

The project has a `src` layout, an extra and a path dependency. The model comes from Hugging Face.
"""

import subprocess

from plumbing.timing import verdict, workbench

FILES = {
    "pyproject.toml": """
[project]
name = "tuner"
version = "1"
dependencies = ["torch==2.8.0", "corpus"]
optional-dependencies = { train = ["transformers"] }
scripts = { tune = "tuner:main" }

[tool.uv.sources]
corpus = { path = "libs/corpus" }
""",
    "src/tuner/__init__.py": """
import corpus, torch, transformers

def main():
    torch.manual_seed(0)
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    words = transformers.AutoTokenizer.from_pretrained(name)(corpus.TEXT, return_tensors="pt")
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(5):
        loss = model(**words, labels=words.input_ids).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        print(round(loss.item(), 2))
""",
    "libs/corpus/pyproject.toml": '[project]\nname = "corpus"\nversion = "1"\n',
    "libs/corpus/corpus.py": 'TEXT = "A cubin serves one generation, and PTX all later ones."',
}


def main(_arguments: list[str]) -> int:
    with workbench() as (folder, envfit):
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        # A named GPU takes PyPI's build, which runs on a CPU too. Exit 3 says that none is here.
        install = [envfit, "install", "--extra=train", "--gpu=4090", "--driver=570.86.10"]
        if subprocess.run(install, cwd=folder, check=False).returncode not in (0, 3):
            return verdict("it installs", False)
        losses = subprocess.check_output([folder / ".envfit/bin/tune"], text=True).split()
    print("Losses:", *losses)
    return verdict("the loss halves in five steps", float(losses[-1]) < float(losses[0]) / 2)
