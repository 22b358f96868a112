//! Calls to a metastore, on connections that are kept for the next.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};
use tributary_spi::{Error, ErrorCode, Result};

use super::wire::Struct;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS: usize = 8;

#[derive(Debug)]
pub struct Client {
    /// Each `host:port`, tried in turn.
    addresses: Vec<String>,
    timeout: Duration,
    idle: Mutex<Vec<TcpStream>>,
}

impl Client {
    pub fn new(addresses: Vec<String>, timeout: Duration) -> Self {
        Self {
            addresses,
            timeout,
            idle: Mutex::default(),
        }
    }

    /// Blocks. The result's field 0 is the value, and any other an exception.
    pub fn call(&self, method: &str, arguments: &Struct) -> Result<Struct> {
        let only_reads = method.starts_with("get_");
        let mut attempts_left = if only_reads { 2 } else { 1 };
        loop {
            let connection = self.connection()?;
            attempts_left -= 1;
            let problem = match exchange(&connection, method, arguments) {
                Ok(result) => {
                    let mut idle = self.idle.lock();
                    if idle.len() < MAX_IDLE_CONNECTIONS {
                        idle.push(connection);
                    }
                    return Ok(result);
                }
                Err(thrift::Error::Application(error)) => {
                    return Err(self.failure(format_args!("refused {method}: {}", error.message)));
                }
                Err(_) if attempts_left > 0 => continue,
                Err(thrift::Error::Transport(error)) => error.message,
                Err(thrift::Error::Protocol(error)) => error.message,
                Err(other) => other.to_string(),
            };
            let mut error = self.failure(format_args!("did not answer {method}: {problem}"));
            if !only_reads {
                error.code = ErrorCode::OutcomeUnknown;
                error.message += ". The change may have been made";
            }
            return Err(error);
        }
    }

    pub fn failure(&self, problem: impl std::fmt::Display) -> Error {
        let addresses = self.addresses.iter().join(", ");
        Error::new(
            ErrorCode::HiveMetastoreError,
            format!("The metastore at {addresses} {problem}"),
        )
    }

    fn connection(&self) -> Result<TcpStream> {
        while let Some(connection) = self.idle.lock().pop() {
            if is_open(&connection) {
                return Ok(connection);
            }
        }
        let mut outcome = Err(io::Error::other("it has no address"));
        for address in &self.addresses {
            outcome = outcome.or_else(|error| {
                let mut outcome = Err(error);
                for at in address.to_socket_addrs()? {
                    outcome = outcome.or_else(|_| self.connect(at));
                }
                outcome
            });
        }
        outcome.map_err(|error| self.failure(format_args!("cannot be reached: {error}")))
    }

    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let connection = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        connection.set_nodelay(true)?;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        Ok(connection)
    }
}

/// An idle connection has nothing to read, not even its end.
fn is_open(connection: &TcpStream) -> bool {
    let peeked = connection
        .set_nonblocking(true)
        .and_then(|()| connection.peek(&mut [0]));
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        && connection.set_nonblocking(false).is_ok()
}

fn exchange(
    mut connection: &TcpStream,
    method: &str,
    arguments: &Struct,
) -> thrift::Result<Struct> {
    let mut request = Vec::new();
    let mut output = TBinaryOutputProtocol::new(&mut request, true);
    output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
    arguments.write(&mut output)?;
    connection.write_all(&request)?;

    let mut input = TBinaryInputProtocol::new(BufReader::new(connection), true);
    if input.read_message_begin()?.message_type == TMessageType::Exception {
        return Err(thrift::Error::read_application_error_from_in_protocol(&mut input)?.into());
    }
    Struct::read(&mut input, 0)
}
