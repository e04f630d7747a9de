"""How to reach the API server."""

from pathlib import Path

from probewatch.settings.fields import Concern, Url, setting


class KubernetesSettings(Concern):
    kubeconfig: Path | None = setting(None, "By default the pod's service account, then $KUBECONFIG or ~/.kube/config.")
    context: str | None = setting(None, "The kubeconfig's context.")
    api_server: Url | None = setting(None, "The API server's URL, for a pod that cannot use its Service IP.")
    service_account_dir: Path = setting(
        Path("/var/run/secrets/kubernetes.io/serviceaccount"), "Holds token and ca.crt."
    )
