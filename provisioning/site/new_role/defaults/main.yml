---
new_role_text: Welcome to
