- name: a bond of two, with a VLAN
  profile: &bonded
    network: {bond: {ports: "NIC.*"}, mtu: 9000, vlans: [{id: 100, column: storage_ip}]}
  outputs: &ip
    interfaces: |
      [{"ifname": "eno1", "mtu": 9000, "master": "bond0", "addr_info": [], "linkinfo": {"info_slave_kind": "bond",
        "info_slave_data": {"state": "ACTIVE", "mii_status": "UP", "perm_hwaddr": "02:00:00:00:00:01",
          "ad_partner_oper_port_state": 63}}},
       {"ifname": "eno2", "mtu": 9000, "master": "bond0", "addr_info": [], "linkinfo": {"info_slave_kind": "bond",
        "info_slave_data": {"state": "ACTIVE", "mii_status": "UP", "perm_hwaddr": "02:00:00:00:00:02",
          "ad_partner_oper_port_state": 63}}},
       {"ifname": "bond0", "mtu": 9000, "addr_info": [{"local": "192.0.2.11", "scope": "global"}],
        "linkinfo": {"info_kind": "bond", "info_data": {"mode": "802.3ad"}}},
       {"ifname": "bond0.100", "mtu": 9000, "addr_info": [{"local": "198.51.100.11", "scope": "global"}],
        "linkinfo": {"info_kind": "vlan", "info_data": {"id": 100}}}]
  finds: []
- name: a member without link
  profile: *bonded
  outputs: *ip
  change: ['"UP"', '"DOWN"']
  finds: [bond.member_down fault eno1]
- name: a member that is active although its switch port speaks no LACP
  profile: *bonded
  outputs: *ip
  change: ['state": 63', 'state": 1']
  finds: [bond.not_aggregated fault eno1]
- name: a member of another aggregator
  profile: *bonded
  outputs: *ip
  change: [ACTIVE, BACKUP]
  finds: [bond.not_aggregated fault eno1]
- name: a member has left the bond
  profile: *bonded
  outputs: *ip
  change: ['"master": "bond0", ', '']
  finds: [network.broken fault bond0]
- name: the profile has changed since the install
  profile:
    network: {bond: {ports: "NIC.*"}, mtu: 9100, vlans: [{id: 200, column: storage_ip}]}
  outputs: *ip
  finds: [network.differs warning bond0, network.differs warning VLAN 200]
- name: IPoIB is not set up
  profile:
    network: {ipoib: [{interface: ib0, column: ib_ip, prefix: 24}]}
  outputs: *ip
  finds: [network.differs warning ib0]
