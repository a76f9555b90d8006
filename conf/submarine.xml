<?xml version="1.0" encoding="UTF-8"?>
<!--
  Every setting, with its default. Copy what you change to submarine.xml in the Hadoop configuration
  folder (for a site) or in ~/.submarine (for yourself). A site can add <final>true</final>.
-->
<configuration>
  <property>
    <name>submarine.runtime.class</name>
    <value></value>
    <description>
      Where jobs run: yarn, local, a Java Submarine runtime factory (which means yarn), or MODULE:CLASS.
      Empty means yarn where a Hadoop configuration is found, and local elsewhere.
    </description>
  </property>
  <property>
    <name>submarine.tensorflow.chief-name</name>
    <value>chief</value>
    <description>
      The first worker's type in TF_CONFIG: chief, or master as in Java Submarine. TensorFlow 2 refuses
      master.
    </description>
  </property>
  <property>
    <name>submarine.job.start-timeout-seconds</name>
    <value>1800</value>
    <description>
      How long a task waits, from its own start, for the job's other tasks. Past it the job fails and
      frees what it held. With another value than 1800, it also limits the wait for room in the queue,
      which is otherwise a day.
    </description>
  </property>
  <property>
    <name>submarine.job.finish-grace-seconds</name>
    <value>30</value>
    <description>
      How long the workers of a job with parameter servers may outlast the chief before they are
      stopped.
    </description>
  </property>
  <property>
    <name>submarine.job.resize-interval-seconds</name>
    <value>300</value>
    <description>How long an elastic job trains before it is started again in order to grow.</description>
  </property>
  <property>
    <name>submarine.job.stop-grace-seconds</name>
    <value>30</value>
    <description>
      The time between SIGTERM and SIGKILL when a task is stopped.
    </description>
  </property>
  <property>
    <name>submarine.agent.heartbeat-timeout-seconds</name>
    <value>60</value>
    <description>
      How long a task may be silent before the job counts it as lost.
    </description>
  </property>
  <property>
    <name>submarine.http.timeout-seconds</name>
    <value>60</value>
    <description>
      How long the client waits for each answer from the cluster.
    </description>
  </property>
  <property>
    <name>submarine.wait.outage-limit-seconds</name>
    <value>900</value>
    <description>
      How long a wait rides out a cluster that does not answer.
    </description>
  </property>
  <property>
    <name>submarine.job.default-queue</name>
    <value></value>
    <description>
      The queue of a job or a scheduler that names none.
    </description>
  </property>
  <property>
    <name>submarine.job.default-image</name>
    <value></value>
    <description>
      The Docker image of a job on YARN that names neither an image nor a Python environment.
    </description>
  </property>
  <property>
    <name>submarine.job.default-python-env</name>
    <value></value>
    <description>
      The Python environment of such a job: a folder on the client, or a .tar.gz at any URL.
    </description>
  </property>
  <property>
    <name>submarine.job.max-running-seconds</name>
    <value>0</value>
    <description>
      The running timeout of a job on YARN that has none. A longer one is refused. 0 is no limit.
      Make it final, so that a flag cannot lift it.
    </description>
  </property>
  <property>
    <name>submarine.job.max-idle-seconds</name>
    <value>0</value>
    <description>
      The longest idle timeout of a notebook, an executor or a lone TensorBoard. 0 is no limit. Make it final too.
    </description>
  </property>
  <property>
    <name>submarine.job.stall-timeout-seconds</name>
    <value>0</value>
    <description>
      The --stall-timeout of a job that gives none. 0 is none.
    </description>
  </property>
  <property>
    <name>submarine.job.max-stall-timeout-seconds</name>
    <value>0</value>
    <description>
      The longest --stall-timeout on YARN, which a job with none gets. 0 is no limit. Make it final too.
    </description>
  </property>
  <property>
    <name>submarine.job.idle-gpu-timeout-seconds</name>
    <value>0</value>
    <description>
      The --idle-gpu-timeout of a job that gives none. 0 is none.
    </description>
  </property>
  <property>
    <name>submarine.job.max-idle-gpu-timeout-seconds</name>
    <value>0</value>
    <description>
      The longest --idle-gpu-timeout on YARN, which a job with none gets. 0 is no limit. Make it final too.
    </description>
  </property>
  <property>
    <name>submarine.job.waste-notice-seconds</name>
    <value>600</value>
    <description>
      After how long a job is said to be stalled, or a GPU to be idle.
    </description>
  </property>
  <property>
    <name>submarine.job.partial-hold-seconds</name>
    <value>60</value>
    <description>
      How long a job first holds a part of its containers, at least, before it gives them back.
    </description>
  </property>
  <property>
    <name>submarine.tensorboard.unopened-timeout-seconds</name>
    <value>43200</value>
    <description>
      How long a TensorBoard that is alone in its job runs with no visitor. 0 is no limit.
    </description>
  </property>
  <property>
    <name>submarine.localization.max-allowed-file-size-mb</name>
    <value>2048</value>
    <description>
      The most data that one localized file or folder may hold, in MiB.
    </description>
  </property>
  <property>
    <name>submarine.outputs.interval-seconds</name>
    <value>30</value>
    <description>
      How often a snapshot of a running job's outputs is stored in the checkpoint path, and how often
      TensorBoard fetches event files from it.
    </description>
  </property>
  <property>
    <name>submarine.outputs.last-copy-timeout-seconds</name>
    <value>1800</value>
    <description>
      How long a task that has ended may take to store its outputs, before the job fails.
    </description>
  </property>
  <property>
    <name>submarine.outputs.working-dir-max-size-mb</name>
    <value>5120</value>
    <description>
      How much of what a command leaves in its code folder is stored at its end, in MiB for each task.
    </description>
  </property>
  <property>
    <name>submarine.outputs.fixed-path</name>
    <value>mount</value>
    <description>
      How a task gets the same paths in every container. With mount, its folder is mounted below /tmp, by
      Docker or in a private namespace, where the node allows that. With link, only $SUBMARINE_OUTPUT_DIR is
      fixed, by a symbolic link. Choose link if tasks must run setuid programs.
    </description>
  </property>
  <property>
    <name>submarine.environment.max-size-mb</name>
    <value>51200</value>
    <description>The most that a ready Python environment may hold, in MiB.</description>
  </property>
  <property>
    <name>submarine.environment.platform</name>
    <value></value>
    <description>
      The processor and the oldest glibc of the nodes, for which environments are built, such as
      x86_64,glibc=2.28. Add the oldest NVIDIA driver, as in ,driver=550.54, to refuse a CUDA that it cannot run.
      Empty means that each user's first submit runs a tiny job to find out.
    </description>
  </property>
  <property>
    <name>submarine.environment.conda-channel</name>
    <value>conda-forge</value>
    <description>Where clients fetch Python and conda-forge's packages: a channel's name, or a mirror's URL.</description>
  </property>
  <property>
    <name>submarine.agent.python</name>
    <value></value>
    <description>
      An archive of a Python for agents in containers that have none. Empty means spare-python.tar.gz in
      the user's submarine folder, where `submarine install-python` puts it.
    </description>
  </property>
  <property>
    <name>submarine.tensorboard.docker-image</name>
    <value></value>
    <description>
      TensorBoard's image where a job names none for it. Empty means the job's image.
    </description>
  </property>
  <property>
    <name>submarine.docker.provided-files</name>
    <value>/etc/passwd,/etc/hosts</value>
    <description>
      The files that a Docker container gets from us, so that its user has a name and its host name
      resolves. Each hides the file of that name in the container. Write none for neither.
    </description>
  </property>
  <property>
    <name>submarine.job.default-resources</name>
    <value>memory=4G,vcores=1</value>
    <description>
      The memory and vcores of each task of `submarine submit` that names none.
    </description>
  </property>
  <property>
    <name>submarine.code.max-size-mb</name>
    <value>256</value>
    <description>
      The most that `submarine run` or a job's code folder may send, in MiB.
    </description>
  </property>
  <property>
    <name>submarine.executor.route</name>
    <value>auto</value>
    <description>
      How an executor's calls travel. auto: over the job's channel if this machine can reach its master, and else
      through the store. store: without trying the channel.
    </description>
  </property>
  <property>
    <name>submarine.yarn.submit</name>
    <value>auto</value>
    <description>
      How the job is handed to YARN: services (the Services API and Hadoop's master), direct (a plain
      application under our own master), or auto, which takes the first only for `job run`.
    </description>
  </property>
  <property>
    <name>submarine.kerberos.keytab</name>
    <value></value>
    <description>
      A keytab to log in with. Empty means the ticket from kinit.
    </description>
  </property>
  <property>
    <name>submarine.kerberos.principal</name>
    <value></value>
    <description>
      The principal in that keytab.
    </description>
  </property>
  <property>
    <name>submarine.http.ca-bundle</name>
    <value></value>
    <description>
      A PEM file of the authorities that signed the cluster's HTTPS certificates. Empty means the usual
      ones.
    </description>
  </property>
  <property>
    <name>submarine.http.verify-certificates</name>
    <value>true</value>
    <description>
      Whether to verify the cluster's HTTPS certificates.
    </description>
  </property>
  <property>
    <name>submarine.hdfs.httpfs-address</name>
    <value></value>
    <description>
      The URL of an HttpFS gateway that the client uses in place of WebHDFS.
    </description>
  </property>
  <property>
    <name>submarine.cron.scheduler</name>
    <value>auto</value>
    <description>
      auto starts the user's scheduler when a schedule is made or resumed. none leaves the ticking to
      `submarine cron tick` or `submarine cron serve`.
    </description>
  </property>
  <!-- Each submarine.data.NAME gives a path a name, for the data flags and commands.
  <property>
    <name>submarine.data.mnist</name>
    <value>/datasets/mnist</value>
  </property>
  -->
</configuration>
