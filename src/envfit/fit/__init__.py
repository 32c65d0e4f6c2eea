"""Does this stack fit this machine? `check` answers, and nothing else knows a rule of fit."""

from envfit.fit.host import host_of, hosts_of
from envfit.fit.kernels import UNSERVED, Reach, reach, shortfall
from envfit.fit.libraries import LibraryChoice
from envfit.fit.part import RULES, Options, Part, Service
from envfit.fit.pins import Clash
from envfit.fit.stack import Fit, check, driverless, insists, unusable

__all__ = [
    "RULES",
    "UNSERVED",
    "Clash",
    "Fit",
    "LibraryChoice",
    "Options",
    "Part",
    "Reach",
    "Service",
    "check",
    "driverless",
    "host_of",
    "hosts_of",
    "insists",
    "reach",
    "shortfall",
    "unusable",
]
