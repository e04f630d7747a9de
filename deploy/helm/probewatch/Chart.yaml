apiVersion: v2
name: probewatch
description: Kubernetes probe results as a stream of true state changes, and a node-local readiness view
version: 0.3.0
appVersion: 0.3.0
