package mailservers

// configFiles are templates over a layout, by their path.
var configFiles = map[string]string{
	"dovecot.conf":      dovecotConf,
	"postfix/main.cf":   postfixMain,
	"postfix/master.cf": postfixMaster,
	"passwords":         "{{range .Users}}{{.}}:{PLAIN}{{password}}\n{{end}}",

	// These stand in for a DMARC filter. A submitted mail's envelope sender must be its login.
	"postfix/verdict-submitted": `/@(.+)$/ PREPEND Authentication-Results: {{authservID}}; auth=pass; dmarc=pass header.from=$1` + "\n",
	"postfix/verdict-outside":   `/^/ PREPEND Authentication-Results: {{authservID}}; spf=fail; dkim=none; dmarc=fail` + "\n",
	"postfix/logins":            `/^([^+@]+)(\+.*)?@(.+)$/ ${1}@${3}` + "\n",
}

const dovecotConf = `base_dir = {{.Dir}}/run
state_dir = {{.Dir}}/state
log_path = {{.Dir}}/dovecot.log
protocols = imap lmtp
listen = 127.0.0.1
hostname = mx.example.net
ssl_cert = <{{.CAFile}}
ssl_key = <{{.Dir}}/key.pem
auth_mechanisms = plain login
auth_failure_delay = 0
mail_location = maildir:~
mail_fsync = never
mail_max_userip_connections = 100
mailbox_idle_check_interval = 1s
namespace inbox {
  inbox = yes
  mailbox Sent {
    auto = create
    special_use = \Sent
  }
}
passdb {
  driver = passwd-file
  mechanisms = plain login none
  args = {{.Dir}}/passwords
}
userdb {
  driver = static
  args = uid={{.Nobody.Uid}} gid={{.Nobody.Gid}} home={{.Dir}}/mail/%u
}
service anvil {
  unix_listener anvil-auth-penalty {
    mode = 0
  }
}
service imap-login {
  service_count = 0
  inet_listener imap {
    port = {{port .IMAP}}
  }
  inet_listener imaps {
    port = {{port .IMAPS}}
  }
}
service lmtp {
  inet_listener lmtp {
    port = {{port .LMTP}}
  }
}
service auth {
  inet_listener auth {
    port = {{port .Auth}}
  }
}
{{.Dovecot}}
`

const postfixMain = `compatibility_level = 3.6
queue_directory = {{.Dir}}/queue
data_directory = {{.Dir}}/data
maillog_file = {{.Dir}}/postfix.log
maillog_file_prefixes = {{.Dir}}
myhostname = mx.example.net
mydestination =
alias_maps =
alias_database =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtp_dns_support_level = disabled
smtp_host_lookup = native
smtpd_peername_lookup = no
default_transport = error:this server relays nowhere
relay_transport = error:this server relays nowhere
local_transport = error:this server has no local users
virtual_mailbox_domains ={{range .Domains}} {{.}}{{end}}
virtual_transport = lmtp:inet:[127.0.0.1]:{{port .LMTP}}
recipient_delimiter = +
in_flow_delay = 0
smtpd_relay_restrictions = reject_unauth_destination
smtpd_tls_chain_files = {{.Dir}}/key.pem {{.CAFile}}
smtpd_tls_security_level = may
smtpd_tls_auth_only = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = inet:{{.Auth}}
smtpd_sender_login_maps = regexp:{{.Dir}}/postfix/logins
submitted = reject_sender_login_mismatch, check_sender_access regexp:{{.Dir}}/postfix/verdict-submitted
outside = check_client_access regexp:{{.Dir}}/postfix/verdict-outside
{{.Postfix}}
`

const postfixMaster = `{{.MX}} inet n - n - - smtpd
  -o smtpd_sender_restrictions=$outside
{{.Submission}} inet n - n - - smtpd
  -o smtpd_sasl_auth_enable=yes
  -o smtpd_client_restrictions=permit_sasl_authenticated,reject
  -o smtpd_sender_restrictions=$submitted
{{.SMTPS}} inet n - n - - smtpd
  -o smtpd_tls_wrappermode=yes
  -o smtpd_sasl_auth_enable=yes
  -o smtpd_client_restrictions=permit_sasl_authenticated,reject
  -o smtpd_sender_restrictions=$submitted
cleanup  unix       n - n -     0 cleanup
qmgr     unix       n - n 300   1 qmgr
tlsmgr   unix       - - n 1000? 1 tlsmgr
rewrite  unix       - - n -     - trivial-rewrite
bounce   unix       - - n -     0 bounce
defer    unix       - - n -     0 bounce
trace    unix       - - n -     0 bounce
proxymap unix       - - n -     - proxymap
error    unix       - - n -     - error
retry    unix       - - n -     - error
lmtp     unix       - - n -     - lmtp
anvil    unix       - - n -     1 anvil
scache   unix       - - n -     1 scache
postlog  unix-dgram n - n -     1 postlogd
`
