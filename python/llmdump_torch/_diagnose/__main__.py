"""What `llmdump diagnose` runs. It prints the verdict's JSON document, which the tool then shows."""

import argparse
import json
import sys
from contextlib import redirect_stdout

import llmdump

from .._errors import LlmdumpError
from . import diagnose


def main() -> int:
    parser = argparse.ArgumentParser(prog="llmdump diagnose", description=__doc__)
    parser.add_argument("run")
    parser.add_argument("model")
    parser.add_argument("--sequence", type=int)
    for option in ("--weights", "--describe", "--tokens", "--map", "--torch-device"):
        parser.add_argument(option)
    parser.add_argument("--advise", action="store_true")
    options = vars(parser.parse_args())
    try:
        # Libraries print what they like, and the standard output is the document's alone.
        with redirect_stdout(sys.stderr):
            reading = {keyword: options.pop(keyword) for keyword in ("sequence", "describe", "tokens")}
            run = llmdump.open(options.pop("run"), **reading)
            document = diagnose(run, **options)
    except LlmdumpError as error:
        message = "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(error))
        print(f"error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(json.dumps(document, allow_nan=False))
    return 0


if __name__ == "__main__":
    sys.exit(main())
