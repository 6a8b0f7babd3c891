"""Output folders, stored formats, progress, parallel work and Ray's start-up."""
