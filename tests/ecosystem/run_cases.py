"""Runs some of a program's cases, and pickles what each reported.

python run_cases.py PROGRAM OUTPUT CASE...
"""

import importlib
import inspect
import ipaddress
import os
import pickle
import sys
import tempfile
import traceback

from reports import plain

from programs import support

refused = []


def is_local(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost", os.uname().nodename)


def refuse_network(event, arguments):
    """A library may swallow the error, so the attempt is also kept, and fails its case."""
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not is_local(host):
        refused.append(host)
        raise OSError(f"the tests use no network, but something asked for {host}")


def outcome_of(case):
    """Each case starts in an empty folder, with the same random numbers."""
    os.chdir(tempfile.mkdtemp(dir=os.environ["HOME"]))
    support.restart()
    try:
        report = case()
        report = plain(list(report) if inspect.isgenerator(report) else report)
    except Exception:
        return {"error": traceback.format_exc()}
    if refused:
        return {"error": f"something tried to reach {refused}"}
    return {"report": report, "tolerance": case.tolerance}


def main(program, output, *names):
    sys.addaudithook(refuse_network)
    module = importlib.import_module(f"programs.{program}")
    outcomes = {name: outcome_of(getattr(module, name)) for name in names}
    with open(output, "wb") as file:
        pickle.dump(outcomes, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
