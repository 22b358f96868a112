//! The line between the demo's two data centres: a relay that counts what crosses it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tributary_spi::Counter;

pub struct Link {
    pub address: SocketAddr,
    /// In both directions.
    pub bytes: Counter,
}

impl Link {
    pub async fn to(far_end: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let link = Self {
            address: listener.local_addr()?,
            bytes: Counter::default(),
        };
        let bytes = link.bytes.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, far_end, bytes.clone()));
            }
        });
        Ok(link)
    }
}

async fn relay(mut near: TcpStream, far_end: SocketAddr, bytes: Counter) -> io::Result<()> {
    let mut far = TcpStream::connect(far_end).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    tokio::try_join!(
        copy(from_near, to_far, &bytes),
        copy(from_far, to_near, &bytes)
    )
    .map(drop)
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    bytes: &Counter,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        bytes.add(length as u64);
        to.write_all(&buffer[..length]).await?;
    }
    to.shutdown().await
}
