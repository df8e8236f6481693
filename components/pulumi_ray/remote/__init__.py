"""Files that run elsewhere: on the head, in Lambda or in a pod. They import nothing from here."""
