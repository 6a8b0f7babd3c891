"""One reader a source. Each yields rows under the source's own names of relations."""
