"""A saved run, and what is done with one: score, predict and audit.

Nothing is imported here, so that a run's manifest and scores can be read without torch.
"""
