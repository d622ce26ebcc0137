"""A regular package, or one of the same name that a wheel left behind would hide it from tests."""
