"""One function a job: it takes paths or rows, checks them, does the work and returns a result.

A module here imports what is slow only after its input has been checked."""
