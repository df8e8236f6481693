"""Submits the job in the variable JOB, and follows its logs until it ends."""

import json
import os
import subprocess
import time

from ray.job_submission import JobSubmissionClient

address = "http://" + os.environ["RAY_DASHBOARD_ADDRESS"].removeprefix("http://")
job_id = os.environ["RAY_JOB_SUBMISSION_ID"]


def connect() -> JobSubmissionClient:
    for _ in range(60):
        try:
            return JobSubmissionClient(address)
        except ConnectionError:
            time.sleep(2)
    return JobSubmissionClient(address)


client = connect()
if all(job.submission_id != job_id for job in client.list_jobs()):
    client.submit_job(submission_id=job_id, **json.loads(os.environ["JOB"]))
while True:
    subprocess.run(["ray", "job", "logs", "--address", address, "--follow", job_id], check=False)
    # This raises if the head has been replaced, and so knows nothing of the job.
    if (status := connect().get_job_status(job_id)).is_terminal():
        break
    time.sleep(2)
if status == "STOPPED" and os.environ.get("FAIL_IF_STOPPED"):
    raise SystemExit("The job was stopped.")
