from llmdump import LlmdumpError

__all__ = ["LlmdumpError"]
