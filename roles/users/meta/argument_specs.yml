---
argument_specs:
  main:
    short_description: Accounts and groups with fixed ids, SSH keys and sudo
    options:
      users_accounts:
        description: The accounts. One that leaves the list is locked. While this is not set, the role does nothing.
        type: list
        elements: dict
        options:
          name: {description: The login name., type: str, required: true}
          uid: {description: "1000 or more, and the same on every host.", type: int, required: true}
          group: {description: The primary group. By default one with the account's own name and id., type: str}
          groups: {description: Further groups., type: list, elements: str}
          ssh_keys: {description: "Public keys, each as a line of authorized_keys.", type: list, elements: str}
          sudo: {description: Whether it may run any command as root. There is no password., type: bool}
          comment: {description: The full name., type: str}
          shell: {description: By default /bin/bash., type: str}
          home: {description: By default its name under users_home_folder., type: str}
          state:
            description: An absent account is locked, and deleted once the node is drained. Its files stay.
            type: str
            choices: [present, absent]
      users_groups:
        description: Groups to make for the accounts. None is ever deleted.
        type: list
        elements: dict
        default: []
        options:
          name: {description: The group's name., type: str, required: true}
          gid: {description: "1000 or more, and the same on every host.", type: int, required: true}
      users_home_folder:
        description: Where the home folders are. It may be on a shared file system.
        type: str
        default: /home
