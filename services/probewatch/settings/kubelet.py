"""Where to read the kubelet's probe counters, log and Pods API."""

from pathlib import Path

from probewatch.settings.fields import Concern, Url, setting


class KubeletSettings(Concern):
    kubelet_url: Url | None = setting(None, "The kubelet's URL. The agent's default is https://127.0.0.1:10250.")
    kubelet_ca: Path | None = setting(None, "CA bundle for the kubelet's certificate; the cluster's by default.")
    kubelet_server_name: str | None = setting(None, "The name in that certificate, if it is not the URL's.")
    kubelet_insecure: bool = setting(False, "Do not verify the kubelet's certificate.")
    kubelet_token_file: Path | None = setting(
        None, "A file with a token that may only get nodes/metrics. The kubelet is sent it in place of the cluster's."
    )
    kubelet_log: str | None = setting(None, "The kubelet's log: a file, or `journal`.")
    journal_unit: str = setting("kubelet.service", "The kubelet's systemd unit, or a pattern such as k3s*.service.")
    journal_dir: Path | None = setting(None, "The journal's folder, if it is not this system's.")
    kubelet_pods_socket: Path = setting(Path("/var/lib/kubelet/pods-api/pods-api.sock"), "The kubelet's own Pods API.")
    scrape_interval: float = setting(2.0, "Seconds between scrapes of the probe counters.", ge=0.2, le=5)
