package integration

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// The users at the doors.
const ownerUID, otherUID = 1000, 1001

const doorTimeout = 2 * time.Minute

// door is a real client of the share "team". An error holds what that client said.
type door struct {
	name  string
	read  func(uid int, name string) ([]byte, error)
	write func(uid int, name string, data []byte) error
}

// stage puts bytes where any client, in the guest or beside the test, can take them from.
func stage(l *lab.Lab, data []byte) (string, error) {
	return l.Path("upload"), os.WriteFile(l.Path("upload"), data, 0o644)
}

func commandAs(uid int, command ...string) string {
	return fmt.Sprintf("setpriv --reuid %d --regid %[1]d --clear-groups %s", uid, lab.Command(command...))
}

func tryIn(g *lab.Guest, script string) error {
	if out, err := g.Try(doorTimeout, script); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// tryHere runs a program beside the test, and returns its standard output.
func tryHere(command ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), doorTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %.500s%s", command[0], err, out, &stderr)
	}
	return out, nil
}

func mountDoor(l *lab.Lab, name string, m lab.Mount) door {
	return door{
		name: name,
		read: func(uid int, name string) ([]byte, error) {
			if err := tryIn(m.Guest, commandAs(uid, "cat", m.Path(name))+" >"+lab.Quote(l.Path("download"))); err != nil {
				return nil, err
			}
			return os.ReadFile(l.Path("download"))
		},
		write: func(uid int, name string, data []byte) error {
			from, err := stage(l, data)
			if err != nil {
				return err
			}
			return tryIn(m.Guest, commandAs(uid, "dd", "bs=256k", "status=none", "of="+m.Path(name))+" <"+lab.Quote(from))
		},
	}
}

// mountAsDocumented runs the mount command that docs/doors.md gives for a version.
func mountAsDocumented(t *testing.T, g *lab.Guest, version string) lab.Mount {
	t.Helper()
	page, err := os.ReadFile("../docs/doors.md")
	if err != nil {
		t.Fatal(err)
	}
	found := regexp.MustCompile(`(?m)^mount -t nfs -o vers=` + version + `,\S+ mds:/team (\S+)$`).FindStringSubmatch(string(page))
	if found == nil {
		t.Fatalf("docs/doors.md mounts no version %s", version)
	}
	g.Run(t, "mkdir -p "+found[1]+"\n"+found[0])
	return lab.Mount{Guest: g, Dir: found[1]}
}

func libnfsURL(uid int, path string) string {
	return fmt.Sprintf("nfs://%s/%s?nfsport=%d&mountport=%[3]d&uid=%d&gid=%[4]d", lab.Address, path, cluster.NFS3Port, uid)
}

// libnfsDoor writes only new files, as nfs-cp does.
func libnfsDoor(l *lab.Lab) door {
	return door{
		name: "libnfs",
		read: func(uid int, name string) ([]byte, error) { return tryHere("nfs-cat", libnfsURL(uid, "team/"+name)) },
		write: func(uid int, name string, data []byte) error {
			from, err := stage(l, data)
			if err == nil {
				_, err = tryHere("nfs-cp", from, libnfsURL(uid, "team/"+name))
			}
			return err
		},
	}
}

func s3Door(t *testing.T, bucket string) door {
	as := func(uid int) *minio.Client {
		id, secret := cluster.S3Key(uid)
		client, err := minio.New(fmt.Sprintf("%s:%d", lab.Address, cluster.S3Port),
			&minio.Options{Creds: credentials.NewStaticV4(id, secret, ""), Region: "us-east-1", MaxRetries: 1})
		if err != nil {
			t.Fatal(err)
		}
		return client
	}
	clients := map[int]*minio.Client{ownerUID: as(ownerUID), otherUID: as(otherUID)}
	explain := func(err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", minio.ToErrorResponse(err).Code, err)
		}
		return nil
	}
	return door{
		name: "s3",
		read: func(uid int, name string) ([]byte, error) {
			object, err := clients[uid].GetObject(t.Context(), bucket, name, minio.GetObjectOptions{})
			if err != nil {
				return nil, explain(err)
			}
			defer object.Close()
			data, err := io.ReadAll(object)
			return data, explain(err)
		},
		write: func(uid int, name string, data []byte) error {
			_, err := clients[uid].PutObject(t.Context(), bucket, name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
			return explain(err)
		},
	}
}

func smbLogin(uid int) string { return fmt.Sprintf("user%d%%password", uid) }

// startSamba runs smbd in a guest as docs/doors.md says to.
func startSamba(t *testing.T, l *lab.Lab, g *lab.Guest) door {
	t.Helper()
	config, err := os.ReadFile(filepath.Join("..", "docs", "examples", "smb.conf"))
	if err != nil {
		t.Fatal(err)
	}
	mountAsDocumented(t, g, "4.2")
	g.Run(t, fmt.Sprintf(`mkdir -p /etc/samba /var/lib/samba/private /var/{log,cache}/samba /run/samba
		cp %s /etc/samba/smb.conf
		for account in root:0 nobody:65534 user%[2]d:%[2]d user%[3]d:%[3]d; do
			name=${account%%:*} id=${account#*:}
			echo "$name:x:$id:$id::/:/bin/false" >>/etc/passwd
			echo "$name:x:$id:" >>/etc/group
		done
		for id in %[2]d %[3]d; do printf 'password\npassword\n' | smbpasswd -s -a user$id; done`,
		lab.Quote(l.WriteFile(t, "smb.conf", string(config))), ownerUID, otherUID))
	job := g.Start(t, "smbd", "exec smbd --foreground --no-process-group --debug-stdout")
	smb := func(uid int, command string) error {
		_, err := tryHere("smbclient", "-s", os.DevNull, "-t", "100", "//"+g.Address+"/team", "-U", smbLogin(uid), "-c", command)
		return err
	}
	testenv.Eventually(t, "smbd to answer", func() bool {
		if job.Exited() {
			t.Fatalf("smbd has exited:\n%s", job.Output(t))
		}
		return smb(ownerUID, "ls") == nil
	})
	return door{
		name: "smb",
		read: func(uid int, name string) ([]byte, error) {
			if err := smb(uid, fmt.Sprintf("get %s %q", name, l.Path("download"))); err != nil {
				return nil, err
			}
			return os.ReadFile(l.Path("download"))
		},
		write: func(uid int, name string, data []byte) error {
			from, err := stage(l, data)
			if err != nil {
				return err
			}
			return smb(uid, fmt.Sprintf("put %q %s", from, name))
		},
	}
}
