---
cache_ports: "{{ [cache_apt_port] + cache_registries.values() | map(attribute='port', default=0) | list }}"
cache_urls: "{{ cache_apt_upstreams.values() | list + cache_registries.values() | map(attribute='upstream', default='') | list }}"
