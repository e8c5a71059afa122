# Copy this to /etc/flotilla/flotilla.yaml. `flotilla serve --help` lists the keys.

# Each machine has its own name, and all have the same founders.
name: n1
founders:
  - n1=db1.example:7401
  - n2=db2.example:7401
  - n3=db3.example:7401

data-dir: /var/lib/flotilla/data
listen: 0.0.0.0:7400

# From make-credentials.
secret-file: /etc/flotilla/credentials/secret
admin-password-file: /etc/flotilla/credentials/admin-password
tls-cert-file: /etc/flotilla/credentials/tls.crt
tls-key-file: /etc/flotilla/credentials/tls.key
reload-interval: 10s
