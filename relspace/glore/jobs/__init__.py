"""GloRE+'s public functions, one a job, as `relspace.api` has them for the rest."""
