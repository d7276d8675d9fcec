---
argument_specs:
  main:
    short_description: An apt cache and pull-through Docker registries
    options:
      cache_apt_port:
        description: The port of apt-cacher-ng. rackctl_cache_host expects the default.
        type: int
        default: 3142
      cache_apt_upstreams:
        description: >-
          Where to fetch what nodes ask of each host by plain HTTP. A proxy cannot cache what they ask by HTTPS.
        type: dict
        default:
          developer.download.nvidia.com: https://developer.download.nvidia.com
          linux.mellanox.com: https://linux.mellanox.com
          download.docker.com: https://download.docker.com
          nvidia.github.io: https://nvidia.github.io
      cache_apt_tunnels:
        description: Further hosts that nodes may reach through the proxy by HTTPS, uncached.
        type: list
        elements: str
        default: []
      cache_registries:
        description: A registry for each upstream, by name. rackctl_cache_host expects the default ports.
        type: dict
        default:
          hub: {port: 5000, upstream: "https://registry-1.docker.io"}
          nvcr: {port: 5001, upstream: "https://nvcr.io"}
      cache_folder:
        description: Where packages and images are kept.
        type: path
        default: /var/cache/rackctl
      cache_versions:
        description: The packages and their versions for each release.
        type: dict
        default:
          jammy: {apt-cacher-ng: 3.7.4-*, docker-registry: 2.8.*}
          bookworm: {apt-cacher-ng: 3.7.4-*, docker-registry: 2.8.*}
