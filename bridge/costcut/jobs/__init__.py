"""Scheduled reporting: job files, run history and alerts.

`job_file` reads the jobs, and `runner` makes one `attempt` at each. A job whose inputs have changed
goes to `execution`, which submits a `task` to a worker and adds the run to the job's `history`.
Skipping an unchanged job must stay fast, so the modules that need numpy are imported lazily.
"""
