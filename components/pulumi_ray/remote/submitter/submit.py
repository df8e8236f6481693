"""Submits the job in the variable JOB, unless an earlier try has, and follows its logs."""

import json
import os
import time

from ray.job_submission import JobSubmissionClient

address = "http://" + os.environ["RAY_DASHBOARD_ADDRESS"].removeprefix("http://")
job_id = os.environ["RAY_JOB_SUBMISSION_ID"]
for tries_left in reversed(range(60)):
    try:
        client = JobSubmissionClient(address)
        break
    except ConnectionError:
        if not tries_left:
            raise
        time.sleep(2)
if all(job.submission_id != job_id for job in client.list_jobs()):
    client.submit_job(submission_id=job_id, **json.loads(os.environ["JOB"]))
os.execvp("ray", ["ray", "job", "logs", "--address", address, "--follow", job_id])
