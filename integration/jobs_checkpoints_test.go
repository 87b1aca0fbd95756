package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// awaitSafe is how a job asks, with no token.
const awaitSafe = `await_safe() { until [[ $(cat "$1/.terrace-status") == safe ]]; do sleep 0.2; done; }` + "\n"

// checkpointLayouts writes three checkpoints as each trainer does, and half of a fourth.
func (j *jobs) checkpointLayouts(t *testing.T) {
	j.begin(t, "checkpoints.yaml", "runs")
	j.gpu1.sh(t, awaitSafe+`
		mkdir runs/{hf,deepspeed,megatron}; cd runs
		for n in 900 1000 1100; do
			mkdir hf/tmp-checkpoint-$n; echo $n >hf/tmp-checkpoint-$n/model; echo {} >hf/tmp-checkpoint-$n/trainer_state.json
			mv hf/{tmp-,}checkpoint-$n
			mkdir deepspeed/global_step$n; echo $n >deepspeed/global_step$n/model; printf global_step$n >deepspeed/latest
			iter=megatron/$(printf iter_%07d $n)
			mkdir -p $iter/mp_rank_00; echo $n >$iter/mp_rank_00/model; echo $n >megatron/latest_checkpointed_iteration.txt
			for set in hf/checkpoint-$n deepspeed/global_step$n $iter; do await_safe $set; done
		done
		for set in hf/checkpoint-1200 deepspeed/global_step1200 megatron/iter_0001200; do mkdir $set; echo half >$set/model; done`)
	j.Wait(t, "/ai/runs")
	for _, format := range []string{"runs/hf/checkpoint-%d", "runs/deepspeed/global_step%d", "runs/megatron/iter_%07d"} {
		for step, want := range map[int]string{900: "safe false", 1000: "safe true", 1100: "safe true", 1200: "writing true"} {
			where := j.Where(t, "/ai/"+fmt.Sprintf(format, step))
			if got := fmt.Sprint(where.State, " ", len(where.Volumes) == 2); got != want {
				t.Errorf("want %q for its state and whether it is still local; got %+v", want, where)
			}
		}
	}
}

func shardOf(step, rank int) (string, extent) {
	return fmt.Sprintf("runs/7/step-%d/__%d_0.distcp", step, rank), extent{int64(step + rank), mib}
}

// rankHosts has the host of each rank.
func (j *jobs) rankHosts() []client { return []client{j.gpu1, j.gpu1, j.gpu2, j.gpu2} }

func (j *jobs) writeShards(t *testing.T, step int) {
	t.Helper()
	j.gpu1.sh(t, fmt.Sprint("mkdir -p runs/7/step-", step))
	for rank, host := range j.rankHosts() {
		name, data := shardOf(step, rank)
		host.write(t, name, data)
	}
}

func (j *jobs) finish(t *testing.T, step int) {
	t.Helper()
	j.gpu1.sh(t, fmt.Sprintf("cd runs/7/step-%d; echo plan >.metadata.tmp; mv .metadata.tmp .metadata", step))
}

// awaitState waits until both the mount and `mds where` give a state.
func (j *jobs) awaitState(t *testing.T, step int, state string) {
	t.Helper()
	dir := fmt.Sprint("runs/7/step-", step)
	testenv.Eventually(t, dir+" to be "+state, func() bool { return j.Where(t, "/ai/"+dir).State == state })
	if got := j.gpu1.sh(t, "cat "+dir+"/.terrace-status"); got != state {
		t.Fatalf("%s/.terrace-status reads %q, want %q", dir, got, state)
	}
	if _, err := j.TryMDS(t, "wait", "--safe", "--timeout", "0s", "/ai/"+dir); (err == nil) != (state == "safe") {
		t.Fatalf("wait --safe for a checkpoint that is %s: %v", state, err)
	}
}

func (j *jobs) checkpoints(t *testing.T) {
	local, protected := map[string]int64{"gpu1": 3, "gpu2": 2}, map[string]int64{"gpu1": 3, "gpu2": 2, "filer": 5}
	j.begin(t, "checkpoints.yaml", "runs")
	j.gpu1.sh(t, "mkdir -p runs/7/step-900")
	j.awaitState(t, 900, "writing")
	j.writeShards(t, 900)
	j.Wait(t, "/ai/runs")
	j.awaitState(t, 900, "writing") // though each of its files is safe
	j.finish(t, 900)
	j.awaitState(t, 900, "safe")

	j.writeShards(t, 1000)
	j.finish(t, 1000)
	j.writeShards(t, 1100)
	j.Wait(t, "/ai/runs")
	j.wantSpread(t, "runs/7/step-900", protected)
	j.finish(t, 1100)
	j.awaitState(t, 1100, "safe")
	j.Wait(t, "/ai/runs")
	j.wantSpread(t, "runs/7/step-900", map[string]int64{"filer": 5})
	j.wantSpread(t, "runs/7/step-1000", protected)

	t.Log("the trainer deletes its last checkpoint before the new one is safe, and then a host dies")
	j.mover.Kill()
	j.writeShards(t, 1200)
	j.finish(t, 1200)
	j.awaitState(t, 1200, "complete")
	j.wantSpread(t, "runs/7/step-1200", local)
	if left := j.gpu1.sh(t, "rm -r runs/7/step-{1000,1100}; ls -A runs/7"); left != "step-1200\nstep-900" {
		t.Fatalf("the run's folder lists %q", left)
	}
	j.gpu2.Guest.Kill(t)
	testenv.Eventually(t, "gpu2 to be down", func() bool { return j.Poll(t).Volume("gpu2").State == "down" })
	loss := j.MDS(t, "volume", "lost", "gpu2")
	for _, want := range []string{"Damaged set: /ai/runs/7/step-1200 has lost 2 of its 5 files", "Newest whole set: /ai/runs/7/step-1100 ", "It was deleted"} {
		if !strings.Contains(loss, want) {
			t.Errorf("volume lost does not say %q:\n%s", want, loss)
		}
	}
	j.awaitState(t, 1200, "lost")
	j.MDS(t, "recover", "/ai/runs/7/step-1100")
	if got := j.gpu1.sh(t, "ls runs/7"); got != "step-1100\nstep-1200\nstep-900" {
		t.Fatalf("the run's folder lists %q", got)
	}
	j.awaitState(t, 1100, "safe")
	j.resume(t, 1100)
}

// resume gives gpu2 an empty disk, and has every rank read its shard.
func (j *jobs) resume(t *testing.T, step int) {
	host := j.gpu2.Guest
	host.Boot(t)
	host.Run(t, "find /nvme -mindepth 1 -delete")
	host.Export(t)
	j.MDS(t, "volume", "replace", "gpu2")
	j.gpu2, j.mover = j.mount(t, host, "/mnt"), j.StartLocalMover(t)
	dir := fmt.Sprint("/ai/runs/7/step-", step)
	j.Wait(t, dir)
	moved := 0
	for _, job := range j.Jobs(t, j.mover) {
		if strings.HasPrefix(job.Path, dir) {
			if moved++; job.To != "gpu2" {
				t.Errorf("more than gpu2's shards crossed the network: %+v", job)
			}
		}
	}
	if moved != 2 {
		t.Errorf("%d files of the checkpoint were copied, want gpu2's two", moved)
	}
	j.Wait(t, "/ai/runs/7/step-900") // so that the mover's reads stay out of the counts
	testenv.Eventually(t, "the mover to finish", func() bool { return j.Get(t, j.API()+"/v1/jobs") == "[]\n" })
	for rank, c := range j.rankHosts() {
		name, data := shardOf(step, rank)
		j.bypassingMDS(t, c, c.Guest, func() { c.verifyDirect(t, name, data) }).wantLocalRead(t)
	}
}
