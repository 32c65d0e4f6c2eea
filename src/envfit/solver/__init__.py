"""The search for a stack that passes `check`, on one machine or a fleet.

Pure: no process, file or network. Its answers are data, which `explain` words.
"""
