---
argument_specs:
  main:
    short_description: An apt cache and pull-through Docker registries
    options:
      cache_apt_port:
        description: The port of the apt cache. rackctl_cache_host expects the default.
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
      cache_apt_clients:
        description: The networks that may use the apt cache, which is a proxy to any host.
        type: list
        elements: str
        default: [127.0.0.0/8, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
      cache_apt_max_gib:
        description: The apt cache's size. What was used longest ago goes first.
        type: int
        default: 100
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
          jammy: {nginx-light: 1.18.0-*, docker-registry: 2.8.*}
          bookworm: {nginx-light: 1.22.1-*, docker-registry: 2.8.*}
