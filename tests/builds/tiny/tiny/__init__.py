import torch

from tiny import _C  # noqa: F401

twice = torch.ops.tiny.twice
