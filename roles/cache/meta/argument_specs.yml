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
      cache_apt_hosts:
        description: >-
          The package hosts that nodes may reach through the cache by plain HTTP, beside those of cache_apt_upstreams.
          A * stands for one label of a name, and a port other than 80 is written HOST:PORT. All others are refused.
        type: list
        elements: str
        default: [archive.ubuntu.com, "*.archive.ubuntu.com", security.ubuntu.com, ports.ubuntu.com, deb.debian.org, security.debian.org]
      cache_apt_clients:
        description: The addresses and networks that may use the caches, beside the host itself. By default, the site's nodes.
        type: list
        elements: str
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
          noble: {nginx-light: 1.24.0-*, docker-registry: 2.8.*}
          bookworm: {nginx-light: 1.22.1-*, docker-registry: 2.8.*}
