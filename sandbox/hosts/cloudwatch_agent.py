"""A stand-in for AWS's CloudWatch agent. It runs on a host, and sends the files in its settings."""

import glob
import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

import boto3


def main(folder: Path) -> None:
    logs, instance = boto3.client("logs", "eu-west-1"), os.environ["AWS_ACCESS_KEY_ID"]
    settings = (json.loads(path.read_bytes())["logs"] for path in folder.iterdir())
    wanted = [
        entry for config in settings for entry in config["logs_collected"]["files"]["collect_list"]
    ]
    sent: dict[str, int] = {}
    while wanted:
        for entry in wanted:
            files = sorted(map(Path, glob.glob(entry["file_path"])), key=os.path.getmtime)  # noqa: PTH207
            for file in files if entry.get("publish_multi_logs") else files[-1:]:
                stream = entry["log_stream_name"].replace("{instance_id}", instance)
                if entry.get("publish_multi_logs"):
                    stream += "_" + re.sub("[ :/]", "_", str(file))
                _send(logs, file, sent, logGroupName=entry["log_group_name"], logStreamName=stream)
        time.sleep(5)


def _send(logs: Any, file: Path, sent: dict[str, int], **stream: str) -> None:
    name = stream["logStreamName"]
    if not (new := file.read_bytes()[sent.get(name, 0) :]):
        return
    if name not in sent:
        logs.create_log_stream(**stream)
    event = {"timestamp": int(time.time() * 1000), "message": new.decode(errors="replace")}
    logs.put_log_events(**stream, logEvents=[event])
    sent[name] = sent.get(name, 0) + len(new)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
