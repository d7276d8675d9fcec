- name: full packets reach both gateways
  profile: &routed
    network: {mtu: 9000, vlans: [{id: 100, column: storage_ip, default_route: true}]}
  outputs: &pings
    gateways: |
      default via 198.51.100.1 dev eno1.100
      gateway 192.0.2.1 eno1 9000 9000 192.0.2.1 lladdr 02:00:00:00:00:fe REACHABLE
      gateway 198.51.100.1 eno1.100 9000 9000 198.51.100.1 lladdr 02:00:00:00:00:fe REACHABLE
      end
  finds: []
- name: only a small one does
  profile: *routed
  outputs: *pings
  change: [9000 9000, 9000 84]
  finds: [network.mtu_too_small fault eno1]
- name: a gateway that ignores pings
  profile: *routed
  outputs: *pings
  change: [9000 9000, 9000 0]
  finds: [network.mtu_untested warning eno1]
- name: a VLAN that the switch port lacks
  profile: *routed
  outputs: *pings
  change: [eno1.100 9000 .*, eno1.100 9000 0 198.51.100.1 FAILED]
  finds: [network.gateway_unreachable fault eno1.100]
- name: the default route is elsewhere
  profile: *routed
  outputs: *pings
  change: [dev eno1.100, dev eno1]
  finds: [network.differs warning default route]
- name: cut short
  profile: *routed
  outputs: *pings
  change: [end, '']
  finds: [check.unreadable unknown gateways]
