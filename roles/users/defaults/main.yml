---
users_accounts: null
users_groups: []
users_home_folder: /home
