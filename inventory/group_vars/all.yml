---
# Variables of the roles. roles/*/meta/argument_specs.yml describes them all.
# For some nodes only, add a file such as rack_r01.yml or profile_xe9680.yml.

base_timezone: Etc/UTC
# base_ntp_servers: [192.0.2.2]
# base_apt_proxy: http://192.0.2.2:8000
