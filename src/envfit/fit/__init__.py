"""The rules of fit. Each is a small function that gives its reason as data; `judge` joins them."""

from envfit.fit.host import Card, Host, host_of
from envfit.fit.reason import Reason
from envfit.fit.verdict import Terms, Verdict, judge

__all__ = ["Card", "Host", "Reason", "Terms", "Verdict", "host_of", "judge"]
