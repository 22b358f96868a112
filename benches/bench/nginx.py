"""A real nginx that deals requests to coordinators, set up as docs/operations.md says."""

import os
from collections.abc import Sequence
from pathlib import Path

from bench import home
from bench.process import HOST, Server, free_ports

_CONFIG = """
daemon off;
master_process off;
{user}
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path unused;
    uwsgi_temp_path unused;
    scgi_temp_path unused;
    upstream tributary {{
        {dealing}
        {servers}
        keepalive 256;
    }}
    server {{
        listen {host}:{port} backlog=1024;
        client_max_body_size 4m;
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_set_header Host $http_host;
        proxy_connect_timeout 1s;
        proxy_read_timeout 20s;
        location / {{ proxy_pass http://tributary; }}
        location /v1/statement {{
            proxy_pass http://tributary;
            proxy_next_upstream error timeout http_503 non_idempotent;
        }}
    }}
}}
"""


def install() -> Path:
    home.run_with_env("install_tool nginx nginx")
    return next((home.TOOLS / "nginx").glob("sbin/nginx"))


def start(folder: Path, coordinators: Sequence[Server], by_connection: bool = False) -> Server:
    folder.mkdir(parents=True, exist_ok=True)
    [port] = free_ports(1)
    config = _CONFIG.format(
        # As root it would hand its folders to a user that a namespace may not have.
        user="user root root;" if os.geteuid() == 0 else "",
        dealing="hash $connection;" if by_connection else "",
        servers=" ".join(f"server {each.host}:{each.port} max_fails=0;" for each in coordinators),
        host=HOST,
        port=port,
    )
    (folder / "nginx.conf").write_text(config)
    proxy = Server([install(), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port)
    proxy.wait_until(proxy.is_ready, "nginx was ready")
    return proxy
