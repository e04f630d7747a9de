"""Texts of probes, each with what may be shown of it."""

from typing import NamedTuple

SECRET = "Zq7hunter2"


class Case(NamedTuple):
    text: str
    wanted: str


def hides(template):
    return Case(template.replace("§", SECRET), template.replace("§", "[redacted]"))


def shows(text):
    return Case(text, text)


def cuts(command, wanted, form='command timed out: "{}" timed out after 1s'):
    return Case(form.format(command.replace("§", SECRET)), form.format(wanted))


CASES = [
    # The command of an exec probe that timed out.
    cuts("redis-cli -a § ping", "redis-cli [redacted]"),
    cuts("/opt/own-tool §", "/opt/own-tool [redacted]", 'command "{}" timed out'),
    cuts(r"/bin/sh -c mysqladmin ping -p\"§\"", "/bin/sh -c mysqladmin [redacted]"),
    cuts("bash -ec PGPASSWORD='§ §' OTHER=§ psql -c 'select 1'", "bash -ec psql [redacted]"),
    cuts("sh -c export ANY=§; exec check", "sh -c check [redacted]"),
    cuts("sh -c ANY=$(echo § ) check", "sh -c [redacted]"),
    cuts("env ANY=§ § check", "env [redacted]"),
    cuts(r"check \" timed out §", "check [redacted]"),
    shows('command timed out: "/checks/alive" timed out after 1s'),
    shows('command "sh -c /checks/alive" timed out'),
    shows("command timed out"),
    shows('Error: unknown command "is ready" for "tool"'),
    # Command lines that a script or a runtime repeats.
    hides("+ redis-cli -h localhost -a § ping"),
    hides('exec: "valkey-cli --pass § ping": executable file not found in $PATH'),
    hides("+ mysqladmin ping -uroot -p§"),
    hides("mariadb-admin --password='§' status"),
    hides('mongosh -u admin -p "§" --eval 1'),
    hides("sqlcmd -S localhost -U sa -P § -Q select"),
    hides("mosquitto_sub -u probe -P § -t x"),
    hides("ldapsearch -x -D cn=admin -w §"),
    hides("curl -sfu admin:§ http://localhost/health"),
    hides("etcdctl --user=root:§ endpoint health"),
    hides("wget --http-password § -q localhost"),
    hides("influx -password § -execute show"),
    hides("rabbitmqctl authenticate_user guest §"),
    hides("sqlplus -s system/§@db"),
    hides("+ PGPASSWORD=§ psql"),
    hides("REDISCLI_AUTH=§ MYSQL_PWD='§' SIGNING_KEY=§ check"),
    hides("sent AUTH § to the server"),
    shows("Warning: Using a password with '-a' or '-u' option on the command line interface may not be safe."),
    shows("mysqladmin: [Warning] Using a password on the command line interface can be insecure."),
    shows("+ redis-cli -h localhost -p 6379 --no-auth-warning ping"),
    shows("+ mysql -P 3306 -p shop"),
    shows("pg_isready -p 5432 -U postgres"),
    shows("check --password-file /run/db --token-path /run/sa"),
    shows("the --password option is required"),
    shows("AUTH failed: WRONGPASS invalid username-password pair or user is disabled."),
    shows("ERR AUTH <password> called without any password configured"),
    # Names and their values.
    hides("host=db password=§ sslmode=off"),
    hides("password = §"),
    hides("aws_secret_access_key = §\nregion = eu"),
    hides("db.password: §"),
    hides("'clientSecret' => '§'"),
    hides('{"password": "§", "status": "DOWN"}'),
    hides('{"user":"app","pass":"§"}'),
    hides("<adminPassword>§</adminPassword>"),
    Case(f'password: "two {SECRET}" next', 'password: "[redacted]" next'),
    Case(f"password=a&b'{SECRET} next", "password=[redacted] next"),
    shows("Access denied for user 'root'@'localhost' (using password: NO)"),
    shows("Access denied for user 'root'@'localhost' (using password: YES)"),
    shows('FATAL: password authentication failed for user "app"'),
    shows("Enter password: \nERROR 1045"),
    shows("token expired, and token: invalid"),
    shows("open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file or directory"),
    shows('secret "db" not found'),
    shows("failed to get secret: context deadline exceeded"),
    shows('{"token": "expired", "password": null, "secret": ""}'),
    shows("checks: pass=12 fail=1 bypass=cache PWD=/app"),
    # URLs, headers and tokens.
    hides("cannot reach postgres://shop:§@db:5432/shop"),
    hides("redis://:§@cache"),
    Case(f"amqp://user:p@ss/{SECRET}@broker", "amqp://user:[redacted]@broker"),
    hides("user:§@tcp(db:3306)/shop"),
    hides('Get "http://10.0.0.1/health?x=1&access_token=§&full=1": EOF'),
    hides("http://h/?X-Amz-Signature=§&sig=§&apiKey=§"),
    hides("Authorization: Bearer §"),
    hides("authorization: Basic §"),
    hides("sent bearer §"),
    hides("curl -H 'X-Api-Key: §' localhost"),
    Case(f"Cookie: id={SECRET}; b={SECRET}", "Cookie: [redacted]"),
    Case(f"got eyJhbGciOiJub25l.eyJzdWIiOiJhIn0.{SECRET} back", "got [redacted] back"),
    Case(f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END", "-----BEGIN PRIVATE KEY-----[redacted]-----END"),
    shows('Get "http://10.0.0.1:8080/@me?verbose=1": dial tcp [2001:db8::7]:8080: connect: connection refused'),
    shows('WWW-Authenticate: Bearer realm="shop", and the bearer token is missing'),
    shows("authorization: denied"),
]
