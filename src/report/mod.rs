//! Summaries of logs, and their renderings. Serves the command; not part of the API.
