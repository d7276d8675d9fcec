---
# What would need an unmount is deferred.
disturbs_jobs: false
