---
cache_apt_port: 3142
cache_apt_upstreams:
  developer.download.nvidia.com: https://developer.download.nvidia.com
  linux.mellanox.com: https://linux.mellanox.com
  download.docker.com: https://download.docker.com
  nvidia.github.io: https://nvidia.github.io
cache_apt_tunnels: []
cache_registries:
  hub: {port: 5000, upstream: "https://registry-1.docker.io"}
  nvcr: {port: 5001, upstream: "https://nvcr.io"}
cache_folder: /var/cache/rackctl
cache_versions:
  jammy: {apt-cacher-ng: 3.7.4-*, docker-registry: 2.8.*}
  bookworm: {apt-cacher-ng: 3.7.4-*, docker-registry: 2.8.*}
