"""What the package raises and warns with when the cause lies in the user's input."""


class UserError(ValueError):
    """A mistake that the user can mend. The message names the file, the value and the fix."""


class DataWarning(UserWarning):
    """The work goes on, but the user should know this about their data or settings."""


def plural(count: float, noun: str) -> str:
    """``1 day`` or ``1,200 days``, for messages."""
    number = f"{count:,.0f}"
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"
