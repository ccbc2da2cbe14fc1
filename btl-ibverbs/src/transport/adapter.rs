//! The device's resources that all connections share.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use oxmpi_btl::Fault;
use oxmpi_tuning::ibverbs::Ibverbs;
use rustix::event::epoll;

use crate::budget::{DATAGRAM, Memlock, Pools, Size};
use crate::ffi::{CompletionQueue, Device, Pool, QueuePair, ReceiveQueue};
use crate::port::Choice;
use crate::send_queues::{WorkId, WorkKind};

/// Fields are dropped in order: queue pairs before their queues, and those before their memory.
pub struct Adapter {
    /// Takes connection requests.
    pub ud_pair: QueuePair,
    receives: ReceiveQueue,
    pub completions: CompletionQueue,
    /// Send buffers, then receive buffers.
    pub frames: Pool,
    /// Likewise.
    pub datagrams: Pool,
    /// Receive buffers that have been read, and wait to be posted together.
    spent: Vec<u16>,
    /// Readable when a completion or an asynchronous event is.
    pub wake_ups: OwnedFd,
    pub inline: usize,
    pub pools: Pools,
    pub port: Choice,
    pub device: Arc<Device>,
}

impl Adapter {
    /// Opens `port` with the largest pools that the device and the memlock limit allow.
    pub fn open(port: Choice, queue_key: u32, tuning: &Ibverbs) -> Result<Self, Fault> {
        let full = Pools::full(tuning);
        let device = Device::open(&port.device)
            .map_err(|error| Fault::new(format!("cannot open {port}: {error}")))?;
        let device = Arc::new(device);
        let mut refusal = io::Error::other("its queues are too short");
        for pools in full.candidates(Memlock::current()).filter(|&pools| fits(pools, &device)) {
            match Self::with_pools(&device, &port, pools, queue_key, tuning.max_inline) {
                Ok(adapter) => return Ok(adapter),
                Err(error) => refusal = error,
            }
        }
        let least = Size(full.least().bytes());
        let advice = advice(&refusal);
        Err(Fault::new(format!(
            "cannot set up even {least} of registered memory on {port}: {refusal}{advice}"
        )))
    }

    fn with_pools(
        device: &Arc<Device>,
        port: &Choice,
        pools: Pools,
        key: u32,
        max_inline: usize,
    ) -> io::Result<Self> {
        let frames = Pool::new(device, pools.sends() + pools.receives, pools.frame)?;
        let depths = [pools.datagram_sends(), pools.datagram_receives()];
        let datagrams = Pool::new(device, depths.iter().sum(), DATAGRAM)?;
        let completions = CompletionQueue::new(device, pools.completions())?;
        let wake_ups = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for source in [completions.descriptor(), device.event_descriptor()] {
            epoll::add(&wake_ups, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let mut adapter = Self {
            receives: ReceiveQueue::new(device, pools.receives)?,
            ud_pair: QueuePair::datagram(device, &completions, port, depths, key)?,
            completions,
            frames,
            datagrams,
            spent: (pools.sends() as u16..).take(pools.receives).collect(),
            wake_ups,
            inline: 0,
            pools,
            port: port.clone(),
            device: Arc::clone(device),
        };
        // Devices do not say how much they can send inline.
        for inline in
            [max_inline, 512, 256, 128, 64, 32, 0].into_iter().filter(|&it| it <= max_inline)
        {
            adapter.inline = inline;
            match adapter.new_pair() {
                Ok(_) => break,
                Err(error) if inline == 0 => return Err(error),
                Err(_) => {}
            }
        }
        adapter.refill()?;
        for buffer in (depths[0] as u16..).take(depths[1]) {
            adapter.await_datagram(buffer)?;
        }
        Ok(adapter)
    }

    pub fn new_pair(&self) -> io::Result<QueuePair> {
        let Self { device, completions, port, receives, pools, inline, .. } = self;
        QueuePair::reliable(device, completions, port, receives, pools.depth(), *inline)
    }

    /// Takes back a receive buffer whose frame has been delivered.
    #[inline]
    pub fn recycle(&mut self, buffer: u16) -> io::Result<()> {
        self.spent.push(buffer);
        if self.spent.len() >= self.pools.refill() { self.refill() } else { Ok(()) }
    }

    fn refill(&mut self) -> io::Result<()> {
        let buffers = self.spent.drain(..).map(|buffer| {
            (
                WorkId::unqueued(WorkKind::Receive, buffer, 0),
                self.frames.segment(buffer, self.pools.frame),
            )
        });
        // SAFETY: a spent buffer is not read again until its next completion.
        unsafe { self.receives.post(buffers) }
    }

    /// Takes back a buffer whose datagram has been read.
    pub fn await_datagram(&self, buffer: u16) -> io::Result<()> {
        let work = WorkId::unqueued(WorkKind::DatagramReceive, buffer, 0);
        // SAFETY: the buffer is not read again until its next completion.
        unsafe { self.ud_pair.post_receive(work, self.datagrams.segment(buffer, DATAGRAM)) }
    }
}

fn fits(pools: Pools, device: &Device) -> bool {
    let limits = &device.attributes;
    pools.receives <= limits.max_srq_wr as usize
        && pools.depth().max(pools.datagram_receives()) <= limits.max_qp_wr as usize
        && pools.completions() <= limits.max_cqe as usize
}

/// What to add to the report of `error` if the memlock limit may be its cause.
pub fn advice(error: &io::Error) -> String {
    match (error.raw_os_error(), Memlock::nominal()) {
        (Some(libc::ENOMEM | libc::EPERM), limit @ Memlock(Some(_))) => {
            format!("; {limit}: {}", Memlock::REMEDY)
        }
        _ => String::new(),
    }
}
