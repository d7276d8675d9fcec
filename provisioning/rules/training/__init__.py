"""Who is behind the failure or the slowness of a training job. The rank that complains is usually a victim."""
