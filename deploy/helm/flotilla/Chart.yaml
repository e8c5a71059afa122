apiVersion: v2
name: flotilla
description: A consensus server with many Raft groups in one process
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
