class LlmdumpError(Exception):
    """Input that cannot be used. The message names the cause, for the user to read."""
