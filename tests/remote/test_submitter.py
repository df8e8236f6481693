import hashlib

from pulumi_ray import remote

RELEASED = "badc4cec5b7a6ad91d006e1f9fd0b55d3c2913337249c3078dcd19c99e5d55e4"


def test_the_submitters_text_is_as_released():
    text = remote.text("submitter/submit.py")
    assert hashlib.sha256(text.encode()).hexdigest() == RELEASED, (
        "This text is part of every RayJob, so any edit to it, even to a comment, makes the next "
        "`pulumi up` run every user's jobs again. Undo the edit."
    )
