package tiers

import "testing"

func TestOnlyLocalMountsAreTouched(t *testing.T) {
	mounts := parseMounts(`22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
30 22 0:40 / /nvme rw - nfs gpu2:/nvme rw,vers=3
31 22 259:0 / /nvme\040two rw shared:5 master:1 - xfs /dev/nvme0n1 rw
32 22 259:1 / /covered rw - xfs /dev/nvme1n1 rw
33 32 0:41 / /covered rw - fuse.sshfs host: rw
34 22 0:42 / /net rw - autofs auto.net rw
35 30 259:2 / /nvme/inner rw - xfs /dev/nvme2n1 rw
`)
	for path, want := range map[string]bool{
		"/": true, "/nvme0": true, "/nvme two": true, "/nvme/inner": true,
		"/nvme": false, "/nvme/export": false, "/covered": false, "/net/gpu2": false,
	} {
		if got := mounts.isLocal(path); got != want {
			t.Errorf("%s: local is %v", path, got)
		}
	}
}
