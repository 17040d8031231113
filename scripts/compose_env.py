"""`make .env`: new secrets for docker-compose.yaml."""

import os
import secrets
from base64 import urlsafe_b64encode

print(f"AIRFLOW_UID={os.getuid()}")
print(f"FERNET_KEY={urlsafe_b64encode(secrets.token_bytes(32)).decode()}")
for name, length in (("ADMIN_PASSWORD", 12), ("POSTGRES_PASSWORD", 24), ("JWT_SECRET", 64), ("API_SECRET_KEY", 32)):
    print(f"{name}={secrets.token_hex(length)}")
