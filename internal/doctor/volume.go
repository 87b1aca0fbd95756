package doctor

import (
	"context"
	"errors"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/tiers"
)

// volume is the checks of one volume, by the mds.
type volume struct {
	*notes
	*tiers.Member
	privileged bool // the mds may use reserved ports
}

var (
	wrongVolume = problem(checkVolumes, "What is at the volume's address is not that volume.",
		"Mount its own disk there. If that is gone for good, run: mds volume lost NAME")
	silentVolume = problem(checkVolumes, "The volume does not answer, or fails.",
		"See that its machine and its disk are up, and that the mds can reach it. If it is gone for good, run: mds volume lost NAME")
	silentExport = problem(checkVolumes, "The export's server does not answer, or fails.",
		"On that host, run: systemctl enable --now nfs-server. Let TCP through to its portmapper (111), mountd and nfsd (2049).")
	notExported = problem(checkVolumes, "The folder is not exported to the mds.",
		"In /etc/exports on that host, export it to the network of the mds and the clients with ("+ExportOptions+"), and run: exportfs -ra")
)

func (v volume) check(ctx context.Context, patience time.Duration, probe exam.Probe) {
	name, health := v.Spec.Name, v.Health()
	examiner, able := v.Volume.(exam.Examiner)
	switch {
	case health.Lost:
	case health.Paused():
		v.skipRest("The volume is paused.", checkVolumes)
	case errors.Is(health.Err, tiers.ErrWrongVolume):
		v.addSeen(wrongVolume, name, health.Err)
		v.skipRest(isDown)
	case health.Adopted || !able:
		v.judgeHealth(health)
		v.skipRest("The volume is an adopted source, to which no probe is written.")
	case errors.Is(health.Err, context.DeadlineExceeded): // another wait would only cost the others their turn
		v.judgeFailure(health.Err)
	case timeLeft(ctx) < patience:
		v.judgeHealth(health)
		v.skipRest("Time ran out, as too many volumes were slow to answer.")
	default:
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		found, err := within(ctx, func() (exam.Volume, error) { return examiner.Examine(ctx, probe) })
		if err != nil {
			v.judgeFailure(err)
			return
		}
		if !found.Refused() {
			v.awaitUp(ctx)
		}
		v.judge(found)
	}
}

// awaitUp gives the mds a moment to notice a volume that has just been put right.
func (v volume) awaitUp(ctx context.Context) {
	const step, most = 50 * time.Millisecond, 2 * time.Second
	for waited := time.Duration(0); !v.Health().Up && waited < most; waited += step {
		if v.Suspect(); !nap.Sleep(ctx, step) {
			return
		}
	}
}

func timeLeft(ctx context.Context) time.Duration {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline)
}

const isDown = "The volume is down."

// skipRest skips the checks that take an examination, and any more.
func (v volume) skipRest(why string, checks ...string) {
	switch {
	case isExport(v.Member):
		checks = append(checks, checkExports, checkSquash, checkFolders, checkClock)
	case isBucket(v.Member):
		checks = append(checks, checkS3, checkClock)
	default:
		checks = append(checks, checkFolders)
	}
	v.skip(why, []string{v.Spec.Name}, checks...)
}

func (v volume) judgeHealth(health tiers.Health) {
	switch {
	case health.Up:
		v.add(ok(checkVolumes, "The volume is up."), v.Spec.Name)
	case health.Probed:
		v.addSeen(silentVolume, v.Spec.Name, health.Err)
	default:
		v.add(skipped(checkVolumes, "The mds has only just begun to probe the volume."), v.Spec.Name)
	}
}

func (v volume) judge(found exam.Volume) {
	name, refused := v.Spec.Name, found.Refused()
	if health := v.Health(); health.Up || !refused { // else the refusal is why it is down
		v.judgeHealth(health)
	}
	switch {
	case isBucket(v.Member):
		v.either(refused, problem(checkS3, "The credentials of the mds lack "+strings.Join(found.Denied, ", ")+".",
			"Allow that on the bucket and its prefix, for the movers too."), ok(checkS3, "The mds can list, write, read and delete."), name)
	case isExport(v.Member):
		v.judgeExport(found)
		v.judgeFolders(name, v.dir(), found, 0)
	default:
		v.judgeFolders(name, v.dir(), found, uint32(os.Geteuid()))
		return
	}
	if found.Ahead != nil {
		v.judgeClock(name, *found.Ahead)
	} else {
		v.add(skipped(checkClock, "The volume refused the probe that shows its time."), name)
	}
}

func (v volume) judgeFailure(err error) {
	advice := silentVolume
	switch {
	case errors.Is(err, tiers.ErrWrongVolume):
		advice = wrongVolume
	case errors.Is(err, nfs3.ErrNoSpace), errors.Is(err, nfs3.ErrQuota):
		advice = problem(checkVolumes, "The volume's disk is full.", "Free some space there, or lower the volume's high_water.")
	case isBucket(v.Member):
		advice = adviseOnBucket(err)
	case !isExport(v.Member):
	case nfs3.IsRefusal(err) && !v.privileged:
		advice = problem(checkVolumes, "The export refuses the mds, which has no privileged port.", unprivileged.fix)
	case nfs3.IsRefusal(err), errors.Is(err, nfs3.ErrNoEnt):
		advice = notExported
	default:
		advice = silentExport
	}
	v.addSeen(advice, v.Spec.Name, err)
	v.skipRest("The volume could not be examined.")
}

func adviseOnBucket(err error) outcome {
	const keys = "Give the mds and each mover AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a ~/.aws/credentials, and restart them."
	response, answered := errors.AsType[minio.ErrorResponse](err)
	switch code := response.Code; {
	case errors.Is(err, exam.ErrNoCredentials):
		return problem(checkS3, "The mds has no S3 credentials.", keys)
	case !answered:
		return problem(checkS3, "The mds cannot reach the service.", "Correct the volume's endpoint in terrace.yaml, or the way from the mds to it.")
	case code == "RequestTimeTooSkewed":
		return skewed
	case code == minio.NoSuchBucket:
		return problem(checkS3, "The bucket does not exist.", "Create it, or allow the mds s3:CreateBucket.")
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "ExpiredToken", code == "InvalidToken":
		return problem(checkS3, "The service does not accept the credentials of the mds.", keys)
	}
	return problem(checkS3, "The service fails a request.", "Check the volume's url, endpoint and region in terrace.yaml, and the service's own log.")
}

func (v volume) judgeExport(found exam.Volume) {
	name := v.Spec.Name
	if found.Squashed != nil {
		v.either(*found.Squashed, squashed, notSquashed, name)
	} else {
		v.add(skipped(checkSquash, readOnly.text), name)
	}
	anyPort := found.AnyPort != nil && *found.AnyPort
	if anyPort {
		v.add(insecure, name)
	}
	switch {
	case found.ReadOnly:
		v.add(readOnly, name)
	case found.AsClient != nil:
		v.addSeen(subtree, name, found.AsClient)
	case found.AnyPort == nil:
		v.add(skipped(checkExports, "Whether the export is insecure is not known: a call from an unprivileged port got no answer."), name)
	case !anyPort && !*found.Squashed:
		v.add(ok(checkExports, "The export is rw and secure."), name)
	}
	v.add(skipped(checkExports, "Only the export's own host can see whether it is async: run `mds doctor` there."), name)
}

// dir returns the volume's folder, as its own host knows it.
func (v volume) dir() string {
	if u, err := url.Parse(v.Spec.URL); err == nil && isExport(v.Member) {
		return u.Path
	}
	return v.Spec.URL
}
