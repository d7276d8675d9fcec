---
disturbs_jobs: false
